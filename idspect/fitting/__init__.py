"""Making the verifier: its repainter, its examples, its training and its adaptation."""
