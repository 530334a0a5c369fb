package dashboard_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/quern-queue/quern/dashboard"
	"github.com/quern-queue/quern/internal/testdb"
)

func ExampleNew() {
	db, _ := testdb.ForExample() // the application's *sql.DB
	defer db.Close()
	pages, err := dashboard.New(db, dashboard.Config{Guard: dashboard.Password("secret"), Hosts: []string{"shop.example.com"}})
	if err != nil {
		log.Panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/admin/jobs/", pages)

	for _, password := range []string{"guess", "secret"} {
		request, response := httptest.NewRequest(http.MethodGet, "https://shop.example.com/admin/jobs/", nil), httptest.NewRecorder()
		request.SetBasicAuth("", password)
		mux.ServeHTTP(response, request)
		fmt.Println(password, response.Code)
	}
	// Output:
	// guess 401
	// secret 200
}
