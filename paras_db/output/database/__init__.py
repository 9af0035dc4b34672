"""Write a query's rows to a table of another database, through SQLAlchemy."""
