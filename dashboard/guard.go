package dashboard

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Anyone is the guard that lets in whoever can reach the dashboard.
func Anyone(next http.Handler) http.Handler { return next }

// Password returns a guard that takes the password by HTTP basic authentication, with any user name, or as a bearer
// token. If it is empty nobody gets in.
func Password(password string) func(http.Handler) http.Handler {
	want := sha256.Sum256([]byte(password))
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, given, _ := r.BasicAuth()
			if token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); isBearer {
				given = token
			}
			if got := sha256.Sum256([]byte(given)); given == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
				w.Header().Set("WWW-Authenticate", `Basic realm="Quern", charset="UTF-8"`)
				http.Error(w, "This needs the dashboard's password.", http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// protect refuses foreign hosts.
func (d *dashboard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !d.isOwnHost((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "The dashboard does not answer to this host name. If it should, add the name with --host, or to Config.Hosts.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// harden tells the browser to trust nothing but the dashboard's own files. It comes after the guard, which may have a
// login page of its own.
func harden(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

func (d *dashboard) isOwnHost(host string) bool {
	host = strings.TrimSuffix(host, ".")
	return strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil || slices.ContainsFunc(d.Hosts, func(own string) bool {
		return own == "*" || strings.EqualFold((&url.URL{Host: own}).Hostname(), host)
	})
}
