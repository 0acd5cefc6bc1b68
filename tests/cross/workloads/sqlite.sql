-- Recursion, indexes, sorting, floating point, JSON, full-text search and a rollback.
CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT, weight REAL);
WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 500)
INSERT INTO item SELECT i, printf('item %x', i * 7919 % 1009), sqrt(i) * sin(i) FROM n;
CREATE INDEX by_name ON item(name);
SELECT count(*), sum(weight), min(name), max(name) FROM item;
SELECT id % 7, group_concat(id), avg(weight) FROM item WHERE name LIKE '%a%' GROUP BY 1 ORDER BY 3;
SELECT name, rank() OVER (ORDER BY weight) FROM item ORDER BY name LIMIT 10;
SELECT json_group_object(name, round(weight, 3)) FROM item WHERE id < 10;
CREATE VIRTUAL TABLE words USING fts5(name);
INSERT INTO words SELECT name FROM item WHERE id < 100;
SELECT name FROM words WHERE words MATCH '1*' ORDER BY name;
BEGIN;
DELETE FROM item WHERE weight < 0;
ROLLBACK;
SELECT count(*), date('2000-02-28', '+2 days') FROM item;
PRAGMA integrity_check;
