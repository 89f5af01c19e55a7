-- A table of totals as the store keeps it. Without can_have_nan, pruning drops rows that hold NaN.
create macro stored(table_name) as table
from read_parquet(getvariable('files')[table_name], can_have_nan = true, union_by_name = true, hive_partitioning = false)
