"""Are these two things the same class? Learnt, calibrated distances with fast exact search."""
