"""Changing drawn rows until they meet their conditions."""
