CREATE TABLE scores (team STRING, points INT)
WITH ('connector' = 'filesystem', 'path' = 'scores.csv', 'format' = 'flow-csv');

CREATE VIEW totals AS SELECT team, SUM(points) AS points FROM scores GROUP BY team;

SELECT place, team, points
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY points DESC, team) AS place FROM totals)
WHERE place <= 3;
