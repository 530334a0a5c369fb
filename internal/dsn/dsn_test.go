package dsn_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/dsn"
)

func TestBothFormsNameTheSameDatabase(t *testing.T) {
	for text, want := range map[string]string{
		"app:p@ss#/$@tcp(db:3307)/shop":                                 "app:p@ss#/$@tcp(db:3307)/shop",
		"mysql://app:p%40ss%23%2F$@db:3307/shop":                        "app:p@ss#/$@tcp(db:3307)/shop",
		"\t MySQL://app@db/shop \r\n":                                   "app@tcp(db:3306)/shop",
		"mysql://app@[::1]/shop?parseTime=true&loc=Asia/Shanghai":       "app@tcp([::1]:3306)/shop?loc=Asia%2FShanghai&parseTime=true",
		"mysql://root@localhost/shop?socket=/run/mysqld/mysqld.sock":    "root@unix(/run/mysqld/mysqld.sock)/shop",
		"mysql://app@db/shop?charset=utf8mb4,utf8&time_zone='%2B08:00'": "app@tcp(db:3306)/shop?charset=utf8mb4,utf8&time_zone=%27%2B08%3A00%27",
	} {
		config, err := dsn.Parse(text)
		require.NoError(t, err, text)
		require.Equal(t, want, config.FormatDSN())
	}
}

func TestAMalformedDSNIsExplainedWithoutItsPassword(t *testing.T) {
	for _, text := range []string{
		"app:hunter2@db:3306/shop", "app:hunter2@db/shop", "app:hunter2/shop", "app:hunter2@tcp(db:3306)", "app:hunter2@tcp(db:3306)/",
		"mysql://app:hunter2#x@db/shop", "mysql://app:p@ss/hunter2@db/shop", "mysql://db/shop?password=hunter2",
		"mysql://app:hunter2%zz@db/shop", "postgres://app:hunter2@db/shop", "app:hunter2@tcp(db)/shop?timeout=x",
	} {
		_, err := dsn.Parse(text)
		require.ErrorContains(t, err, "user:password@tcp(host:3306)/database", text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
