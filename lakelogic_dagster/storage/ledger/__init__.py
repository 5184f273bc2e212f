"""The deliveries that a table is made of, and what a load must read and drop."""
