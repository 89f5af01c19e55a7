-- A table of totals as the store keeps it. A table or a column that its files lack is empty or NULL.
-- Without can_have_nan, pruning drops rows that hold NaN.
create macro stored(table_name) as table
from query(
    'select ' || getvariable('columns')[table_name] || ' where false' || if(
        getvariable('files')[table_name] is null,
        '',
        ' union all by name from read_parquet(getvariable(''files'')[''' || table_name || '''],'
        || ' can_have_nan = true, union_by_name = true, hive_partitioning = false)'
    )
)
