"""From a model to answers, and the folder that a model is saved in."""
