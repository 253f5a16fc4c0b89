-- JSON. The amount at which the state's latest generation began. Servers get only the growth since then.
ALTER TABLE totals ADD COLUMN baseline TEXT NOT NULL DEFAULT '{"value":0.0}';
