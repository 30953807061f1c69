"""What a dental report shows, as words and plain shapes, so that the picture, the PDF and the viewer agree."""
