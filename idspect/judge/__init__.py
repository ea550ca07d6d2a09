"""From a picture and its target to verdicts and a reward."""
