-- The keys by which a block can name an article's category: `sports`, `football` and `sports/football`.
CREATE OR REPLACE FUNCTION ntl_data.get_category_keys(category text, subcategory text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    category := ntl_data.fold_name(category);
    subcategory := ntl_data.fold_name(subcategory);
    RETURN array_remove(ARRAY[category, subcategory, category || '/' || subcategory], NULL);
END
$$;
