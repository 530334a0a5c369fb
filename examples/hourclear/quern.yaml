# The hour clearing with no Go code: quern work --config quern.yaml
#
# student_expire_time, :scheduled_at and NOW() must all be in the school's zone. If the server's is another,
# add time_zone='%2B08:00' to the DSN.
#
# To leave the timing to cron, drop the section schedules and put this in the crontab of a machine in that zone:
#
#   0 3 * * * quern enqueue clear_hours --config /etc/quern/quern.yaml --from-sql 'SELECT vendor_member_id FROM vendor_member WHERE is_del = 0 AND goods_status <> 1 AND student_expire_time < NOW()'

database:
  dsn: ${QUERN_DSN}

handlers:
  clear_hours:
    queue: hourClear
    max_attempts: 3
    on_failure: report_failure
    sql: | # checks again: the member may have renewed since the job was enqueued
      UPDATE vendor_member SET student_remain_hours = 0, goods_status = 1
      WHERE vendor_member_id = :vendor_member_id AND is_del = 0 AND student_expire_time < NOW()
  report_failure:
    queue: hourClear
    sql: |
      INSERT INTO clear_failure (job_id, vendor_member_id, error)
      VALUES (:id, :params.vendor_member_id, :error)

schedules:
  class-end:
    cron: "0 3 * * *"
    timezone: Asia/Shanghai
    kind: clear_hours
    for_each: |
      SELECT vendor_member_id FROM vendor_member
      WHERE is_del = 0 AND goods_status <> 1 AND student_expire_time < :scheduled_at
