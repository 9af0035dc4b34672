-- The support and confidence of each region's upper corner, which are those of its own rules.
SELECT region_id, upper_support AS support, upper_confidence AS confidence FROM regions
