"""The rows while a plan is compiled: their columns, stages, links and lineage."""
