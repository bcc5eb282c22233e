"""All that depends on the internals of Faust and aiokafka."""
