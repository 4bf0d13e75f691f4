#nullable enable
using System;

namespace Hordegrid.Prediction
{
    /// <summary>How a move meets a wall. It must match the server to the unit, so it is all in integers.</summary>
    internal static class WallSliding
    {
        /// <summary>Returns the whole move if it is open, or else its longer open part along an axis, or none.</summary>
        public static (long X, long Y) Slide(TerrainMap map, long x, long y, long dx, long dy)
        {
            if (IsOpen(map, x, y, x + dx, y + dy))
            {
                return (dx, dy);
            }
            dx = IsOpen(map, x, y, x + dx, y) ? dx : 0;
            dy = IsOpen(map, x, y, x, y + dy) ? dy : 0;
            return Math.Abs(dx) >= Math.Abs(dy) ? (dx, 0L) : (0L, dy);
        }

        /// <summary>Walks the tiles that a line enters. Through the very corner of one, both tiles beside it must be open.</summary>
        private static bool IsOpen(TerrainMap map, long x0, long y0, long x1, long y1)
        {
            long tile = map.Layout.TileUnits;
            if (Math.Min(Math.Min(x0, x1), Math.Min(y0, y1)) < 0 || x1 >= map.Width * tile || y1 >= map.Height * tile)
            {
                return false;
            }
            int column = (int)(x0 / tile), row = (int)(y0 / tile), lastColumn = (int)(x1 / tile), lastRow = (int)(y1 / tile);
            int stepX = x1 > x0 ? 1 : -1, stepY = y1 > y0 ? 1 : -1;
            long dx = Math.Abs(x1 - x0), dy = Math.Abs(y1 - y0);
            long toColumn = x1 > x0 ? (column + 1) * tile - x0 : x0 - column * tile;
            long toRow = y1 > y0 ? (row + 1) * tile - y0 : y0 - row * tile;
            long error = toColumn * dy - toRow * dx; // Below zero, the line meets the next column first.
            while (column != lastColumn || row != lastRow)
            {
                if (row == lastRow || (column != lastColumn && error < 0))
                {
                    (column, error) = (column + stepX, error + tile * dy);
                }
                else if (error == 0 && column != lastColumn && map.IsBlocked(column + stepX, row))
                {
                    return false;
                }
                else
                {
                    (row, error) = (row + stepY, error - tile * dx);
                }
                if (map.IsBlocked(column, row))
                {
                    return false;
                }
            }
            return true;
        }
    }
}
