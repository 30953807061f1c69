"""What the dashboard's viewer shows of each exam, from preprocessing's record and the mask's file."""
