"""What `readroom classifier` adds to the learners: users' tables and pictures, and the model file."""
