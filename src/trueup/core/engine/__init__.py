"""Runs the rules: the loop over records, timers, scans, reviews, commands and budgets."""
