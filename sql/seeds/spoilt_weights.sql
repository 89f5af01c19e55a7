-- One row per checkpoint whose weights are not all finite.
select distinct run, step from spoilt_tensors where role = 'weight'
