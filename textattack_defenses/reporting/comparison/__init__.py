"""`compare`: loading of the compared runs, and the tables and JUnit report of the result."""
