"""Every segmentation method behind one interface, for the command, HTTP and Python."""
