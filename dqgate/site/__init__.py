"""Internal. Builds `dqgate site`: static pages about contracts and, when asked, about their gates."""
