package control

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStockPosition(t *testing.T) {
	position := stockPosition("(mysql-bin.000012, 5000000000)")
	require.Equal(t, "mysql-bin.000012", position.GetFile())
	require.Equal(t, uint64(5000000000), position.GetOffset())
	for _, text := range []string{"", "(, 4)", "(b.1, x)", "b.1:4"} {
		require.Nil(t, stockPosition(text), text)
	}
}

func TestEachBringsAPanicToItsCaller(t *testing.T) {
	require.Panics(t, func() { each([]int{1, 0}, func(n int) int { return 1 / n }) })
}
