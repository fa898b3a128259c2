"""The controllers and requests. They decide, and touch nothing."""
