# Quern reads ./config.yaml, or the file that --config names. docs/config.md lists every key.
# Try this one with "quern dev", and in another terminal the export line that it prints, and then:
#   quern enqueue hello '{"name":"world"}'

database:
  # user:password@tcp(host:3306)/database, or mysql://user:password@host:3306/database.
  # ${VAR} and ${VAR:-default} work in any value.
  dsn: ${QUERN_DSN}

worker:
  concurrency: 10 # jobs at once, in each process
  # queues: [mail, default] # only these, the first strictly first
  # shutdown_timeout: 25s # after SIGTERM, cancel and hand back what still runs

handlers: # by kind
  hello:
    # A program and its arguments, with no shell; the params are on its standard input.
    # Exit 0 completes, 65 fails for good, 75 puts the job back, and anything else retries.
    exec: [cat]
    timeout: 30s

  notify:
    # POSTs the params. 2xx completes; 400, 410 and 422 fail for good; anything else retries.
    http: ${NOTIFY_URL:-http://127.0.0.1:8000/jobs/notify}
    max_attempts: 5
    backoff: [10s, 1m, 10m] # the last one repeats
    # headers: {Authorization: "Bearer ${NOTIFY_TOKEN}"}
    # secret: ${NOTIFY_SECRET} # signs each request

  clear_hours:
    # Commits together with the job's completion, so it happens exactly once. :name is a key of the params.
    queue: hourClear
    max_attempts: 3
    on_failure: hello # gets the failed job's id, params and error
    sql: |
      UPDATE vendor_member SET student_remain_hours = 0, goods_status = 1
      WHERE vendor_member_id = :vendor_member_id AND is_del = 0 AND student_expire_time < NOW()

schedules: # "quern work" runs them; however many processes do, each tick enqueues once
  hourly-hello:
    cron: "@hourly"
    kind: hello
    params: {name: scheduler}

  # class-end:
  #   cron: "0 3 * * *"
  #   timezone: Asia/Shanghai # required when the expression names an hour or a day
  #   kind: clear_hours
  #   for_each: SELECT vendor_member_id FROM vendor_member WHERE is_del = 0 AND goods_status <> 1 AND student_expire_time < :scheduled_at
  #   missed: once # after downtime: once, all or skip
  #   overlap: skip # while the last tick's jobs are unfinished: allow or skip
