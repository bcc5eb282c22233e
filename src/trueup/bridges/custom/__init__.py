"""A bridge that one file describes: topics and programs, with jq between them and trueup."""
