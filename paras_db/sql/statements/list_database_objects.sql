-- Every view, table, macro, type and sequence of the attached database $database.
-- kind has the keywords that follow DROP. Catalog functions are qualified, because the database
-- may define macros with the same names.
SELECT kind, schema_name, name
FROM (
    SELECT 'VIEW' AS kind, database_name, schema_name, view_name AS name
    FROM system.main.duckdb_views() WHERE NOT internal
    UNION
    SELECT 'TABLE', database_name, schema_name, table_name
    FROM system.main.duckdb_tables()
    UNION
    SELECT
        CASE function_type WHEN 'macro' THEN 'MACRO' ELSE 'MACRO TABLE' END,
        database_name, schema_name, function_name
    FROM system.main.duckdb_functions() WHERE NOT internal
    UNION
    SELECT 'TYPE', database_name, schema_name, type_name
    FROM system.main.duckdb_types() WHERE NOT internal
    UNION
    SELECT 'SEQUENCE', database_name, schema_name, sequence_name
    FROM system.main.duckdb_sequences()
)
WHERE database_name = $database
ORDER BY name
