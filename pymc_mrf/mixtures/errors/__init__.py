"""A logistic regression on a covariate that has a mixture as its prior and is seen with error."""
