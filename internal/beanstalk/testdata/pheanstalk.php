<?php
// The flows of the usual tutorials. beaneater.rb does the same, and prints the same.
require 'Pheanstalk/autoload.php';

$queue = Pheanstalk\Pheanstalk::create('127.0.0.1', (int) $argv[1]);
$queue->useTube('mail');
$queue->put('normal', 1024, 0, 60);
$later = $queue->put('later', 10, 600, 60);
$queue->put('urgent', 0, 0, 60);
$queue->watch('mail')->ignore('default');

$queue->kickJob($later);
$jobs = [$queue->reserve(), $queue->reserve(), $queue->reserve()];
echo implode(' ', array_map(fn ($job) => $job->getData(), $jobs));

$queue->touch($jobs[0]);
$queue->bury($jobs[0], 7);
$stats = $queue->statsJob($queue->peekBuried());
echo " | {$stats['state']} {$stats['pri']}";

$queue->release($jobs[1], 10, 600);
echo ' | ', $queue->statsJob($queue->peekDelayed())['state'];
$queue->kick(10);
$queue->kick(10);
echo ' ', $queue->statsJob($queue->peek($jobs[1]))['state'];
$queue->delete($jobs[2]);

$queue->pauseTube('mail', 600);
echo ' | ', $queue->reserveWithTimeout(0) ? 'running' : 'paused';
$queue->resumeTube('mail');
while ($job = $queue->reserveWithTimeout(0)) {
    $queue->delete($job);
}
echo ' ', $queue->statsTube('mail')['cmd-delete'] == 3 && in_array('mail', $queue->listTubes()) ? 'resumed' : 'stuck';

$queue->useTube('sale');
for ($buyer = 0; $buyer < 25; $buyer++) {
    if ($queue->statsTube('sale')['total-jobs'] < 10) {
        $queue->put(json_encode(['buyer' => $buyer]));
    }
}
echo ' | ', $queue->stats()['current-jobs-ready'], " sold\n";
