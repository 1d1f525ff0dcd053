"""One module a learner, named as `knockon train` knows it."""
