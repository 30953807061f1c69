"""Classical segmentation of one picture. Each method gives labels that count from 0."""
