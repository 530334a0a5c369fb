package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyServersWithSkipLockedAndInvisibleColumnsAreSupported(t *testing.T) {
	for version, want := range map[string]bool{
		"5.7.44-log": false, "8.0.22": false, "8.0.23": true, "8.4.2": true, "9.6.0": true, "8.0.36-28": true,
		"10.6.18-MariaDB": false, "10.11.19-MariaDB-0+deb12u1": true, "11.4.2-MariaDB-log": true, "": false,
	} {
		require.Equal(t, want, isSupported(version), version)
	}
}
