-- name: role_exists
SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = %(role)s);

-- name: grant_reader
GRANT USAGE ON SCHEMA ntl TO {role};
GRANT EXECUTE ON FUNCTION ntl.recommend TO {role};
GRANT SELECT ON ntl.recommendations, ntl.releases, ntl.health TO {role};

-- name: grant_editor
GRANT USAGE ON SCHEMA ntl TO {role};
GRANT SELECT ON ntl.articles TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON ntl.blocks, ntl.pins TO {role};
