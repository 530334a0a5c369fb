# The flows of the usual tutorials. pheanstalk.php does the same, and prints the same.
require 'beaneater'

queue = Beaneater.new("127.0.0.1:#{ARGV[0]}")
mail = queue.tubes['mail']
mail.put('normal', pri: 1024, ttr: 60)
later = mail.put('later', pri: 10, delay: 600, ttr: 60)
mail.put('urgent', pri: 0, ttr: 60)
queue.tubes.watch!('mail')

queue.jobs.find(later[:id]).kick
jobs = Array.new(3) { queue.tubes.reserve }
print jobs.map(&:body).join(' ')

jobs[0].touch
jobs[0].bury(pri: 7)
stats = mail.peek(:buried).stats
print " | #{stats.state} #{stats.pri}"

jobs[1].release(delay: 600)
print ' | ', mail.peek(:delayed).stats.state
2.times { mail.kick(10) }
print ' ', queue.jobs.find(jobs[1].id).stats.state
jobs[2].delete

take = lambda do
  queue.tubes.reserve(0)
rescue Beaneater::TimedOutError
  nil
end
mail.pause(600)
print ' | ', take.call ? 'running' : 'paused'
mail.pause(0)
while (job = take.call)
  job.delete
end
print ' ', mail.stats.cmd_delete == 3 && queue.tubes.all.map(&:name).include?('mail') ? 'resumed' : 'stuck'

sale = queue.tubes['sale']
queue.tubes.use('sale')
25.times { |buyer| sale.put({ buyer: buyer }.to_s) if sale.stats.total_jobs < 10 }
puts " | #{queue.stats.current_jobs_ready} sold"
