-- The last merge or split that the group took part in. What somebody saw of it before then no longer holds.
ALTER TABLE failure_groups ADD COLUMN regrouped_at BIGINT;
