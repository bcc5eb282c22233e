"""Compiles the core with mypyc while trueup is installed. It is no part of the installed package."""
