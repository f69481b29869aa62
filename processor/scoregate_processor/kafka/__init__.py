"""All access to Kafka. No other package imports aiokafka."""
