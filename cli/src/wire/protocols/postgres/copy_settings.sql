-- The server keeps a database's settings and grants outside it, so CREATE DATABASE leaves them behind.
DO $copy$
DECLARE
    template oid := (SELECT oid FROM pg_database WHERE datname = :template);
    it record;
BEGIN
    FOR it IN
        SELECT CASE setrole WHEN 0 THEN '' ELSE format('ROLE %s IN', setrole::regrole) END AS whose,
            split_part(setting, '=', 1) AS name, substr(setting, strpos(setting, '=') + 1) AS value
        FROM pg_db_role_setting, unnest(setconfig) setting WHERE setdatabase = template
    LOOP
        -- These lists are stored with their items quoted, and a string would be taken for one item.
        IF it.name IN ('search_path', 'temp_tablespaces', 'local_preload_libraries', 'session_preload_libraries') THEN
            PERFORM set_config(it.name, it.value, true);
            EXECUTE format('ALTER %s DATABASE %I SET %I FROM CURRENT', it.whose, :copy, it.name);
        ELSE
            EXECUTE format('ALTER %s DATABASE %I SET %I = %L', it.whose, :copy, it.name, it.value);
        END IF;
    END LOOP;
    FOR it IN
        SELECT grantee, privilege_type FROM pg_database, aclexplode(datacl) WHERE oid = template AND grantee <> 0
    LOOP
        EXECUTE format('GRANT %s ON DATABASE %I TO %s', it.privilege_type, :copy, it.grantee::regrole);
    END LOOP;
END
$copy$
