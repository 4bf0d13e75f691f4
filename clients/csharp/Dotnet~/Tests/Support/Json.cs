#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Net;
using System.Text.RegularExpressions;

namespace Hordegrid.Tests
{
    /// <summary>A JSON object.</summary>
    internal sealed class Line : Dictionary<string, object?>
    {
        public string? Text(string key) => (string?)this.GetValueOrDefault(key);

        public double? Number(string key) => (double?)this.GetValueOrDefault(key);

        public double[]? Numbers(string key) => ((List<object?>?)this.GetValueOrDefault(key))?.Cast<double>().ToArray();

        public (double X, double Y)? Point(string key) => Numbers(key) is double[] xy ? (xy[0], xy[1]) : ((double, double)?)null;

        public byte[] Bytes(string key) => Convert.FromBase64String(Text(key)!);

        public IPEndPoint? Address(string key)
        {
            string? text = Text(key);
            return text == null
                ? null
                : new IPEndPoint(IPAddress.Parse(text[..text.LastIndexOf(':')]), int.Parse(text[(text.LastIndexOf(':') + 1)..]));
        }
    }

    /// <summary>Enough JSON for what Python writes, since netstandard2.1 has none.</summary>
    internal sealed class Json
    {
        private readonly string _text;
        private int _at;

        private Json(string text) => _text = text;

        public static Line Parse(string text) => (Line)new Json(text).Value()!;

        public static List<Line> ReadTrace(string path)
        {
            using var reader = new StreamReader(new GZipStream(File.OpenRead(path), CompressionMode.Decompress));
            return reader.ReadToEnd().Split('\n', StringSplitOptions.RemoveEmptyEntries).Select(Parse).ToList();
        }

        public static string Write(object? value) => value switch
        {
            null => "null",
            bool flag => flag ? "true" : "false",
            string text => "\"" + Regex.Replace(text, @"[^ !#-\[\]-~]", found => $"\\u{(int)found.Value[0]:x4}") + "\"",
            double real => real.ToString("G17", CultureInfo.InvariantCulture),
            IDictionary map => "{" + string.Join(",", map.Keys.Cast<object>().Select(key => Write(key) + ":" + Write(map[key]))) + "}",
            IEnumerable items => "[" + string.Join(",", items.Cast<object?>().Select(Write)) + "]",
            _ => Convert.ToString(value, CultureInfo.InvariantCulture)!,
        };

        private object? Value()
        {
            if (Take('{'))
            {
                var map = new Line();
                while (!Take('}'))
                {
                    map[(string)Value()!] = Value();
                }
                return map;
            }
            if (Take('['))
            {
                var list = new List<object?>();
                while (!Take(']'))
                {
                    list.Add(Value());
                }
                return list;
            }
            return Take('"') ? RestOfString() : Word();
        }

        private string RestOfString()
        {
            int start = _at;
            while (_text[_at] != '"')
            {
                _at += _text[_at] == '\\' ? 2 : 1;
            }
            return Regex.Unescape(_text[start.._at++]);
        }

        private object? Word()
        {
            int start = _at;
            while (_text[_at] is not (',' or ']' or '}'))
            {
                _at++;
            }
            return _text[start.._at] switch
            {
                "null" => null,
                "true" => true,
                "false" => false,
                string number => double.Parse(number, CultureInfo.InvariantCulture),
            };
        }

        private bool Take(char expected)
        {
            while (_text[_at] is ' ' or ',' or ':')
            {
                _at++;
            }
            bool isThere = _text[_at] == expected;
            _at += isThere ? 1 : 0;
            return isThere;
        }
    }
}
