CREATE TABLE vendor_member (
  vendor_member_id     BIGINT PRIMARY KEY,
  student_expire_time  DATETIME NOT NULL,
  student_remain_hours INT NOT NULL,
  goods_status         TINYINT NOT NULL COMMENT '1 is closed',
  is_del               TINYINT NOT NULL
);

CREATE TABLE clear_failure (
  job_id           BIGINT NOT NULL,
  vendor_member_id BIGINT,
  error            TEXT NOT NULL
) DEFAULT CHARSET = utf8mb4;

-- The first 20,000 are to be cleared. Then come 1,000 whose course goes on, 1,000 closed and 1,000 deleted.
INSERT INTO vendor_member
WITH RECURSIVE small (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM small WHERE n < 199)
SELECT id, NOW() + INTERVAL IF(id BETWEEN 20001 AND 21000, 30, -2) DAY, 1 + id % 40, id BETWEEN 21001 AND 22000, id > 22000
FROM (SELECT 1 + a.n * 200 + b.n AS id FROM small AS a, small AS b) AS ids
WHERE id <= 23000
