CREATE TABLE scores (team STRING, points INT, scored TIMESTAMP(0), WATERMARK FOR scored AS scored - INTERVAL '1' MINUTE)
WITH ('connector' = 'filesystem', 'path' = 'scores.csv', 'format' = 'flow-csv');

CREATE VIEW totals AS
SELECT window_start, window_end, team, SUM(points) AS points
FROM TUMBLE(TABLE scores, DESCRIPTOR(scored), INTERVAL '1' HOUR)
GROUP BY window_start, window_end, team;

SELECT window_start, place, team, points
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY points DESC, team) AS place
  FROM totals
)
WHERE place <= 2;
