"""Strategies and checks that the tests share."""
