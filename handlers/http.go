package handlers

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/version"
	"github.com/quern-queue/quern/worker"
)

// Endpoint describes where to send each job.
type Endpoint struct {
	URL     string
	Headers map[string]string
	// Secret, if set, signs each request. The header Quern-Signature is "t=<Unix time>,v1=<signature>", where the
	// signature is the HMAC-SHA256, in hex, of "<Unix time>.<job id>.<body>".
	Secret string
}

// HTTP registers a handler that POSTs the params. Each request has the headers Quern-Job-Id, Quern-Job-Kind and
// Quern-Job-Queue (both percent-encoded), Quern-Job-Attempt, and an Idempotency-Key that all of a job's attempts share.
//
// A status of 2xx completes the job, and 400, 410 and 422 fail it for good. Anything else retries it, after the time
// that Retry-After gives (a day at most) or else the backoff. Redirects are not followed.
func HTTP(w *worker.Worker, kind quern.Kind[quern.Raw], e Endpoint, options ...worker.Option) error {
	// Errors never quote the URL, which may hold a password or a token.
	if u, err := url.Parse(e.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New("the URL is malformed: write it as https://host/path")
	}
	fixed := http.Header{"User-Agent": {"Quern/" + version.String()}}
	for name, value := range e.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the header %q has a character, such as a line break, that HTTP does not allow", name)
		}
		fixed.Set(name, value)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}

	worker.Handle(w, kind, func(ctx context.Context, job *rawJob) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(job.Params))
		if err != nil {
			return err
		}
		request.Header = jobHeaders(job, e.Secret, time.Now())
		maps.Copy(request.Header, fixed)
		request.Host = fixed.Get("Host")
		response, err := client.Do(request)
		if err != nil {
			return fmt.Errorf("POST to %s: %w", request.URL.Host, errors.Unwrap(err))
		}
		defer response.Body.Close()
		return outcome(response, time.Now())
	}, options...)
	return nil
}

func jobHeaders(job *rawJob, secret string, now time.Time) http.Header {
	header := http.Header{
		"Content-Type":      {"application/octet-stream"},
		"Idempotency-Key":   {fmt.Sprint("quern-", job.ID)},
		"Quern-Job-Id":      {fmt.Sprint(job.ID)},
		"Quern-Job-Kind":    {url.PathEscape(job.Kind)},
		"Quern-Job-Queue":   {url.PathEscape(job.Queue)},
		"Quern-Job-Attempt": {fmt.Sprint(job.Attempts)},
	}
	if json.Valid(job.Params) {
		header.Set("Content-Type", "application/json")
	}
	if secret != "" {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(fmt.Appendf(nil, "%d.%d.", now.Unix(), job.ID))
		mac.Write(job.Params)
		header.Set("Quern-Signature", fmt.Sprintf("t=%d,v1=%x", now.Unix(), mac.Sum(nil)))
	}
	return header
}

func outcome(response *http.Response, now time.Time) error {
	// The status has decided, so a body that breaks off changes nothing. Reading a short one keeps the connection.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	if response.StatusCode/100 == 2 {
		return nil
	}
	err := errors.New("HTTP " + response.Status)
	if location, _, _ := strings.Cut(response.Header.Get("Location"), "?"); location != "" {
		err = fmt.Errorf("%w, to %s, which is not followed", err, location)
	}
	if body = bytes.TrimSpace(body); len(body) > 0 {
		err = fmt.Errorf("%w: %s", err, body)
	}
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusGone, http.StatusUnprocessableEntity:
		return worker.Permanent(err)
	}
	const longest = 24 * time.Hour
	retryAfter := response.Header.Get("Retry-After")
	if seconds, parseErr := strconv.ParseUint(retryAfter, 10, 32); parseErr == nil {
		return worker.RetryAfter(min(time.Duration(max(seconds, 1))*time.Second, longest), err)
	}
	if when, parseErr := http.ParseTime(retryAfter); parseErr == nil && when.After(now) {
		return worker.RetryAfter(min(when.Sub(now), longest), err)
	}
	return err
}
