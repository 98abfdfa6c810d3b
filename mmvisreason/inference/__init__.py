"""Run a trained model on users' images."""
