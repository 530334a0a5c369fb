// The pages work without this. It adds local times, live updates, confirmations and the choice of theme.
'use strict';

const root = document.documentElement;
const absolute = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit' });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: 'full', timeStyle: 'long' });
const relative = new Intl.RelativeTimeFormat('en', { style: 'narrow' });

function ago(date) {
  const seconds = Math.min((date - Date.now()) / 1000, -0);
  const [unit, length] = [['day', 86400], ['hour', 3600], ['minute', 60]].find(([, length]) => -seconds >= length) ?? ['second', 1];
  return relative.format(Math.trunc(seconds / length), unit);
}

function localize(element) {
  for (const time of element.querySelectorAll('time')) {
    const date = new Date(time.dateTime);
    const thisYear = date.getFullYear() === new Date().getFullYear();
    time.textContent = 'relative' in time.dataset ? ago(date) : thisYear ? absolute.format(date) : date.toLocaleString();
    time.title = full.format(date);
  }
  for (const title of element.querySelectorAll('title[data-at]')) {
    title.textContent += ` at ${absolute.format(new Date(title.dataset.at))}`;
  }
}

let submitting = false;

// refresh replaces the page's content, unless that would take something from under the viewer's hands.
async function refresh() {
  const main = document.querySelector('main');
  if (!('live' in main.dataset) || document.hidden || submitting) return;
  let next = null;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    next = new DOMParser().parseFromString(await response.text(), 'text/html').querySelector('main');
  } catch {
    // The badge says so, and the next round tries again.
  }
  document.getElementById('stale').hidden = next !== null;
  if (!next || submitting || !getSelection().isCollapsed || main.querySelector('button:hover, :active')) return;

  const focusable = 'a, button, summary';
  const focused = [...main.querySelectorAll(focusable)].indexOf(document.activeElement);
  const successor = next.querySelectorAll(focusable)[focused];
  const identity = (element) => element && (element.form ?? element).outerHTML.replace(/<time.*?<\/time>/g, '');
  if (focused >= 0 && document.activeElement.matches('button') && identity(successor) !== identity(document.activeElement)) return;
  const open = [...main.querySelectorAll('details')].map((details) => details.open);
  next.querySelectorAll('details').forEach((details, i, all) => { if (all.length === open.length) details.open = open[i]; });
  localize(next);
  main.replaceWith(next);
  successor?.focus({ preventScroll: true });
}

async function keepLive() {
  await refresh();
  setTimeout(keepLive, 3000);
}

document.addEventListener('submit', (event) => {
  const question = event.submitter?.dataset.confirm;
  if (submitting || (question && !confirm(`Really ${question}?`))) {
    event.preventDefault();
  } else if (event.target.method === 'post') {
    submitting = true;
    event.submitter?.setAttribute('aria-busy', 'true');
  }
});

window.addEventListener('pageshow', () => {
  submitting = false;
  document.querySelector('[aria-busy]')?.removeAttribute('aria-busy');
});

function enableTicked() {
  const none = !document.querySelector('[form=ticked]:checked');
  document.querySelectorAll('#ticked button').forEach((button) => { button.disabled = none; });
}

document.addEventListener('change', (event) => {
  if (event.target.id === 'tick-all') {
    document.querySelectorAll('[form=ticked]').forEach((box) => { box.checked = event.target.checked; });
  }
  enableTicked();
});

document.getElementById('theme').addEventListener('click', () => {
  const dark = (root.dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light')) === 'dark';
  localStorage.quernTheme = root.dataset.theme = dark ? 'light' : 'dark';
});
if (localStorage.quernTheme) root.dataset.theme = localStorage.quernTheme;

// A reload should not repeat the notice.
const url = new URL(location.href);
if (url.searchParams.has('done')) {
  ['done', 'n'].forEach((key) => url.searchParams.delete(key));
  history.replaceState(null, '', url);
}

localize(document);
enableTicked();
setTimeout(keepLive, 3000);
