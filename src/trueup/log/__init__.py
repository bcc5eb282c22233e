"""What trueup keeps in Kafka, for the worker that writes it and for all that read it."""
