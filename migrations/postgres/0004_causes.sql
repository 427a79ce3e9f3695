-- Groups that say what decided them, and that operators can merge and split.

ALTER TABLE failure_groups ADD COLUMN title TEXT NOT NULL DEFAULT '';
-- Null until an older group has been read again, in the background.
ALTER TABLE failure_groups ADD COLUMN basis TEXT;
-- A group with either of these two takes no failures, and says where they go instead.
ALTER TABLE failure_groups ADD COLUMN merged_into TEXT;
ALTER TABLE failure_groups ADD COLUMN is_split BOOLEAN NOT NULL DEFAULT FALSE;
-- For one part of a group that was split.
ALTER TABLE failure_groups ADD COLUMN split_from TEXT;
ALTER TABLE failure_groups ADD COLUMN event_type_id TEXT;
UPDATE failure_groups SET title = replace(pattern, '<*>', '…');
CREATE INDEX failure_groups_unread ON failure_groups (id) WHERE basis IS NULL;
CREATE INDEX failure_groups_by_target ON failure_groups (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX failure_groups_by_whole ON failure_groups (split_from) WHERE split_from IS NOT NULL;
CREATE INDEX failure_groups_to_empty ON failure_groups (id) WHERE count > 0 AND (merged_into IS NOT NULL OR is_split);

-- A CloudEvent's attributes, as a JSON object.
ALTER TABLE events ADD COLUMN attributes TEXT;
