-- Not inlined: few entries need it, and its plan would be initialized in every call of ntl.recommend.
CREATE OR REPLACE FUNCTION ntl_data.is_cluster_blocked(of_release integer, of_cluster integer) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM ntl_data.duplicate_clusters AS member
        WHERE member.release_id = of_release AND member.cluster_id = of_cluster
          AND EXISTS (SELECT FROM ntl.blocks WHERE article_id = member.article_id COLLATE "default" OFFSET 0)
    );
END
$$;
