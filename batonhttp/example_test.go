package batonhttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batonhttp"
)

// Every member listens, and whichever gets a request has the active one serve it.
func ExampleForward() {
	folder, _ := os.MkdirTemp("", "baton-example-")
	defer os.RemoveAll(folder)
	client, err := baton.Open("file://" + folder)
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
	member, _ := client.Group("billing").NewMember(baton.Config{Address: "127.0.0.1:8080"})

	invoices := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "served with a token: ", batonhttp.Term(r).Token() > 0)
	})
	mux := http.NewServeMux()
	mux.Handle("/invoices", batonhttp.Forward(member, invoices, batonhttp.ForwardOptions{}))
	mux.Handle("/baton/", http.StripPrefix("/baton", batonhttp.Endpoints(member, batonhttp.EndpointsOptions{})))

	// A real program serves mux at its Address, and its work waits for ctx.
	_ = member.Run(context.Background(), func(context.Context, *baton.Term) error {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/invoices", nil))
		fmt.Println(response.Body)
		return nil
	})
	// Output: served with a token: true
}
